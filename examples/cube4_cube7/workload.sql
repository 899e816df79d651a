-- Five queries that the groups foresee.
select d_date, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
where d_date between '2001-03-01' and '2001-03-31' group by d_date;

select ca_country, ca_state, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
  left join customer_address on ss_addr_sk = ca_address_sk
where d_date between '2001-03-01' and '2001-03-31' group by ca_country, ca_state;

select ca_city, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
  left join customer_address on ss_addr_sk = ca_address_sk
where d_date between '2001-03-01' and '2001-03-31' and ca_state = 'TX' group by ca_city;

select i_category, s_store_id, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
  left join item on ss_item_sk = i_item_sk
  left join store on ss_store_sk = s_store_sk
where d_date = '2001-12-24' group by i_category, s_store_id;

select p_channel_dmail, p_channel_email, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
  left join promotion on ss_promo_sk = p_promo_sk
where d_date between '2001-03-01' and '2001-03-31' group by p_channel_dmail, p_channel_email;

-- One that crosses them, and one without a date.
select ca_state, s_store_id, sum(ss_ext_sales_price) from store_sales
  left join date_dim on ss_sold_date_sk = d_date_sk
  left join customer_address on ss_addr_sk = ca_address_sk
  left join store on ss_store_sk = s_store_sk
where d_date between '2001-03-01' and '2001-03-31' group by ca_state, s_store_id;

select ca_state, i_category, sum(ss_ext_sales_price) from store_sales
  left join customer_address on ss_addr_sk = ca_address_sk
  left join item on ss_item_sk = i_item_sk
group by ca_state, i_category;
