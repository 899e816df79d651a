-- A brand manager's queries: most name a brand, some a state, and one only a week.
select ca_state, sum(ss_ext_sales_price) from store_sales
  left join customer_address on ss_addr_sk = ca_address_sk
  left join item on ss_item_sk = i_item_sk
where i_brand_id = 1001001 group by ca_state;

select d_date, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
  left join customer_address on ss_addr_sk = ca_address_sk
  left join item on ss_item_sk = i_item_sk
where i_brand_id = 2002002 and ca_state = 'TX' group by d_date;

select ca_state, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
  left join customer_address on ss_addr_sk = ca_address_sk
  left join item on ss_item_sk = i_item_sk
where i_brand_id = 3003001 and d_date between '2001-03-01' and '2001-03-31' group by ca_state;

select i_brand_id, sum(ss_ext_sales_price) from store_sales
  left join customer_address on ss_addr_sk = ca_address_sk
  left join item on ss_item_sk = i_item_sk
where i_brand_id in (1002001, 4001002) and ca_state = 'GA' group by i_brand_id;

select i_brand_id, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
  left join customer_address on ss_addr_sk = ca_address_sk
  left join item on ss_item_sk = i_item_sk
where ca_state = 'VA' and d_date between '2001-03-01' and '2001-03-07' group by i_brand_id;
